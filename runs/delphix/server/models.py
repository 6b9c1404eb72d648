"""Stores the sessions of clients that log in as they would to a Delphix engine."""

from django.db import models

from governance.models import Token


class EngineSession(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)
    token = models.ForeignKey(Token, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Session of the token {self.token}"
