"""The four memories: one log each, and a policy that makes views of it."""
