"""The router, which orders, stores and forwards posts that it cannot read.

A `Session` serves each connection, and `AgentCalls` an agent's calls on it. Their writes go through
the one `Sequencer`, as the transactions in `log`, and a `FeedSender` pushes the new records to each
member. The `FeedReader` reads back those that could not be pushed at once. When routers share a
store, a `Follower` notices what the others write.
"""
