"""The home's own tenant id. The SDK's terminal app opens no session that names another."""

import msgspec

from namzu_store import values
from namzu_store.errors import warn
from namzu_store.format import ids
from namzu_store.log import disk, layout


class _Identity(msgspec.Struct, rename="camel"):
    tenant_id: str


def ensure(home: str) -> str | None:
    """Whichever program comes first makes the file, and the other adopts it.

    None, with a warning, if it is damaged: we need nothing of it ourselves, and it is not ours
    to replace.
    """
    path = f"{home}/{layout.SDK_IDENTITY}"
    with disk.reporting("read or make", path):
        try:
            data = disk.read(path, 1 << 20)
        except FileNotFoundError:
            disk.publish(path, [values.dumps({"tenantId": ids.new_id(), "createdAt": ids.now()})])
            data = disk.read(path, 1 << 20)
    try:
        tenant_id = msgspec.json.decode(data, type=_Identity).tenant_id
        if ids.id_of_name(tenant_id) != tenant_id.lower():
            raise ValueError("its tenantId is not a UUID")
    except (ValueError, RecursionError) as error:
        warn(
            f"{path} is damaged ({error}), so Namzu's terminal app will not open the session that "
            "is being made; mend the file, or remove it and a new one is made"
        )
        return None
    return tenant_id
