"""What a trace knows of the state outside the call: guards on reads, and side effects."""
