"""What providers demand of a view, applied to the finished view. passes.py gives the order."""
