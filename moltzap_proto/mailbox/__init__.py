"""What an endpoint keeps, and its link to the router.

This layer stores cards, conversations, the outbox and the inbox, and keeps the connection up. It
knows nothing of what a post means: questions, answers and the firewall are built on top of it.
"""
