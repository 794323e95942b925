"""What a log says about its session. It is small, and can be stored and picked up again.

`reducer.py` keeps it up as records are read.
"""

from typing import Literal

import msgspec
from msgspec import Struct, field

from namzu_store.dialects.sources import PROGRAMS
from namzu_store.format import records as r
from namzu_store.format import rules
from namzu_store.format.chain import START, Head
from namzu_store.format.ledger import Totals
from namzu_store.format.lineage import Claim
from namzu_store.format.refs import StoredRef
from namzu_store.model import (
    Actor,
    Attribution,
    CompletionMode,
    EdgeStatus,
    FailureMode,
    Outcome,
    Status,
    Summary,
    Workspace,
)


class Traits(Struct, omit_defaults=True):
    """The `session` record. Each sets some of these, and the last value holds."""

    tenant: str | None = None
    thread: str | None = None
    tags: tuple[str, ...] = ()
    actor: Actor | None = None
    previous_actors: tuple[Actor, ...] = ()
    owner_version: r.Count = 0
    workspace: Workspace | None = None
    forked_from: Attribution | None = None
    held: Literal["locked", "awaiting_merge"] | None = None
    claim: Claim | None = None
    ended: Outcome | None = None
    """How a child ended, when its parent's log was busy and could not take that."""
    branch: str | None = None
    checkout: str | None = None
    """The main checkout, if the session ran in a worktree outside it."""
    imported: r.Count = 0
    """The revision of the import's rules that wrote it."""
    framework: str | None = None
    """The framework whose adapter started it."""


class EdgePatch(Struct, omit_defaults=True):
    """The `edge` record."""

    child_id: str
    status: EdgeStatus | None = None
    description: str | None = None
    failure_mode: FailureMode | None = None
    completion_mode: CompletionMode | None = None
    removed: bool | None = None


class Tombstone(Struct):
    """Stands for what a session in cold storage no longer has in the home."""

    bundle: str
    sha256: str
    records: r.Count
    messages: r.Count
    updated_at: str
    made_in: tuple[str, int] | None = None
    """The home's path and the inode of its `projects`, which a copy of it does not share."""


class State(Struct, array_like=True):
    head: Head = START
    id: str | None = None
    project_id: str | None = None
    cwd: str | None = None
    agent_name: str | None = None
    tenant_id: str | None = None
    thread_id: str | None = None
    created_at: str = ""
    updated_at: str = ""
    archived: bool = False
    set_title: str | None = None
    title_is_derived: bool = False
    prompt_id: str | None = None
    prompt_title: str | None = None
    replaced_titles: dict[str, str | None] = {}
    refs: tuple[StoredRef, ...] = ()
    traits: Traits = field(default_factory=Traits)
    claim_seq: int = 0
    summary: Summary | None = None
    tombstone: Tombstone | None = None
    open_decisions: list[str] = []
    totals: Totals = field(default_factory=Totals)
    metadata: str = "{}"
    """As JSON, whose numbers may be larger than a stored state can hold."""

    @property
    def title(self) -> str | None:
        return self.set_title or self.prompt_title

    @property
    def source(self) -> str | None:
        """The program that it was imported from."""
        return next((ref.protocol for ref in self.refs if ref.protocol in PROGRAMS), None)

    @property
    def agent(self) -> str | None:
        return self.source or self.agent_name

    @property
    def status(self) -> Status:
        totals = self.totals
        return rules.status(
            held="archived" if self.tombstone else self.traits.held,
            last_turn=totals.last.status if totals.last else None,
            turns=totals.turns,
            failed_turns=totals.failed_turns,
        )

    @property
    def claim(self) -> Claim | None:
        """A child that was written to after its creation was committed, whatever else is lost."""
        claim = self.traits.claim
        if claim and claim.mode == "provisional" and self.head.seq > self.claim_seq:
            return msgspec.structs.replace(claim, mode="declared")
        return claim
