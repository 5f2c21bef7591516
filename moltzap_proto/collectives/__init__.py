"""Questions with a form and a deadline: gather and all_gather.

Start with `collectives`, through which everything enters. It finds the operation that a post or a
call is about, which is a `Gather` or an `AllGather`, and that object applies its kind's rules.
`operations` and `requests` keep what is stored, and say which states it may go through.
"""
