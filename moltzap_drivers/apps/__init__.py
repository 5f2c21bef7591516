"""Agents written as handlers: `AgentApp`, its receive loop, and the app that posts to a webhook."""
