"""Adds discovery, the inventory and drafted rules to the REST resource for connections."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import AwareDatetime, BaseModel, Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from connections import api
from connections.names import Place
from governance.errors import NotFound, Refusal
from governance.web.resources import Message
from governance.web.shortcuts import actor_of, find
from rules.discovery.accepting import advice_for
from rules.discovery.drafts import Advice
from rules.discovery.finding import Change, Finding
from rules.discovery.services import request_scan
from rules.models import Ruleset
from rules.models.scans import ScanState
from rules.references import Reference

_KEYS = OpenApiParameter(
    "keys", enum=["keep", "mask"], description="Whether the keys of people are kept. A profile always masks them."
)


class ShownInventory(BaseModel):
    state: ScanState
    scanned_at: AwareDatetime | None = Field(description="When discovery last succeeded.")
    tables: list[dict[str, Any]]
    changes: list[Change] | None = Field(description="Since the scan before, if there was one.")
    problems: list[str]
    warnings: list[str]


class ShownDraft(BaseModel):
    tables: dict[str, Any]
    references: list[Reference]


def _discovery_fields(advice: Advice, place: Place) -> dict[str, Any]:
    found = advice.findings.get(place) or Finding(type="")
    fields = found.model_dump(mode="json", include={"confidence", "reason", "inside"})
    if place in advice.corrections:
        fields |= {"confidence": 1, "reason": "An engineer said so."}
    refers_to = found.refers_to._asdict() if found.refers_to else None
    fields["references"] = [reference.as_written() for reference in found.likely_references(place)]
    fields["review"] = advice.review(place)
    return fields | {
        "info_type": advice.info_type(place),
        "suggestion": advice.suggestion(place),
        "refers_to": refers_to,
    }


class Connections(api.ConnectionResource):
    __doc__ = api.ConnectionResource.__doc__

    @extend_schema(request=None, responses={202: Message})
    @action(detail=True, methods=["POST"])
    def discover(self, request: Request, name: str) -> Response:
        """A worker samples the source's columns. Its inventory's `state` says when that has ended."""
        request_scan(actor=actor_of(request), source=self.get_object())
        return Response({"detail": "Discovery has been requested."}, status=202)

    @extend_schema(responses=ShownInventory)
    @action(detail=True)
    def inventory(self, request: Request, name: str) -> Response:
        """Tables, columns and keys, and what discovery found in them."""
        advice = Advice(self.get_object())
        scan = advice.scan
        shown = advice.catalogue.model_dump(mode="json")
        if not (advice.inventory or scan):
            raise NotFound(f"{name} has no inventory yet. POST to connections/{name}/discover/ first.")
        for table in shown["tables"]:
            table["emptied_as"] = advice.emptied.get(table["name"])
            for column in table["columns"]:
                column |= _discovery_fields(advice, Place(table["name"], column["name"]))
        shown["problems"] = list(dict.fromkeys([*shown["problems"], *(scan.problems if scan else ())]))
        progress = {name: getattr(scan, name, None) for name in ("scanned_at", "changes")}
        return Response(ShownInventory(state=scan.state if scan else ScanState.READY, **progress, **shown).model_dump())

    @extend_schema(responses=ShownDraft, parameters=[OpenApiParameter("ruleset"), _KEYS])
    @action(detail=True)
    def draft(self, request: Request, name: str) -> Response:
        """A ruleset's `tables` and `references`, from the suggestions.

        With `ruleset`: only the tables in which it lacks rules, and its own references before the new ones.
        """
        given = request.query_params.get("ruleset")
        keys = request.query_params.get("keys", "keep")
        if keys not in ("keep", "mask"):
            raise Refusal("keys must be keep or mask.")
        ruleset = find(Ruleset.objects.all(), name=given) if given else None
        return Response(advice_for(self.get_object(), ruleset, masks_keys=keys == "mask").draft().as_written())
