"""Defines the chunks into which a running copy is divided."""

from django.db import models

from runs.models.runs import Run


class Chunk(models.Model):
    """A chunk is a part of a running copy that one reader does in one go. It lasts only for that try of its run."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="chunks")
    number = models.PositiveIntegerField()
    pieces = models.JSONField()
    invitation = models.JSONField(null=True, help_text="Empty if only the run's own worker may do it.")
    holder = models.CharField(max_length=32, blank=True)
    heartbeat_at = models.DateTimeField(null=True, help_text="Of a holder other than the run's own worker.")
    sealed_outcome = models.TextField(blank=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="a_chunk_has_its_own_number")]

    def __str__(self) -> str:
        return f"Chunk {self.number} of run {self.run_id}"
