from governance.admin import audit, users

__all__ = ["audit", "users"]
