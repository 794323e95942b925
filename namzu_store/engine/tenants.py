"""Whose view a call is made in, and the ids that follow from that."""

from typing import NamedTuple

from namzu_store import values
from namzu_store.errors import TenantIsolationError
from namzu_store.format import ids
from namzu_store.model import ExternalRef


class Tenant(NamedTuple):
    """With no id it is the owner, who sees everything."""

    id: str | None = None
    name: str | None = None

    @classmethod
    def named(cls, name: str) -> "Tenant":
        return cls(ids.id_of_name(values.label(name, "a tenant's name", 256), "tenant"), name)

    def thread_id(self, name: str) -> str:
        return ids.id_of_name(name, "thread", self.id or "")

    def session_id(self, ref: ExternalRef) -> str:
        parts = (ref.protocol, ref.kind, ref.external_id)
        return ids.derived_id("session", self.id or "", *map(str, parts))

    def require(self, tenant_id: str | None, resource: str) -> None:
        """Raises unless this may see what belongs to that tenant."""
        if self.id and tenant_id != self.id:
            message = f"{resource} does not belong to tenant {self.name!r}"
            raise TenantIsolationError(message, resource=resource)


OWNER = Tenant()
