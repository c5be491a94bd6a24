from turnkeep.errors import BudgetError, InputError, StoreError, TurnkeepError
from turnkeep.message import Message

__all__ = ["BudgetError", "InputError", "Message", "StoreError", "TurnkeepError"]
