"""What an endpoint keeps, and its link: cards, conversations, the outbox and the inbox."""
