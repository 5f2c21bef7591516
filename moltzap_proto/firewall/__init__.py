"""The owner's local checks on what an agent sends and sees.

A `Policy` is a list of rules. A rule is shown a candidate, which is one text with its setting, and
may object to it. The rulings of all the rules make one decision, which is stored and then obeyed.

- What a policy is: `policy`, `policy_file`, `starter`, and from its files `loader` and `watcher`.
- The built-in rules: `builtin`, which uses `acknowledgements`, `credentials`, `known_secrets`
  and `loops`.
- Making a decision: `candidates`, `history`, `rulings`, `evaluator` and `decisions`.
- Asking a model: `provider_queue` and `prompt`.
- Obeying it: `outgoing`, and `incoming` with its `lanes` and `checker`. `firewall` joins them all.
- Trying a policy on past messages: `transcripts` and `trial`.
"""
