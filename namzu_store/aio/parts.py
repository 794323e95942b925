"""The parts of a view, such as `projects` and `memory`, awaited."""

import namzu_store as plain
from namzu_store.aio.twins import Twin, changes, opens, reads


class Projects(Twin[plain.Projects]):
    """`namzu_store.Projects`, awaited."""

    get = reads(plain.Projects.get)
    list = reads(plain.Projects.list)
    configure = changes(plain.Projects.configure)
    move = changes(plain.Projects.move)


class Threads(Twin[plain.Threads]):
    """`namzu_store.Threads`, awaited."""

    get = reads(plain.Threads.get)
    list = reads(plain.Threads.list)
    sessions = reads(plain.Threads.sessions)
    archive = changes(plain.Threads.archive)
    create = changes(plain.Threads.create)
    delete = changes(plain.Threads.delete)


class Delegation(Twin[plain.Delegation]):
    """`namzu_store.Delegation`, awaited."""

    broadcast = changes(plain.Delegation.broadcast)
    handoff = changes(plain.Delegation.handoff)
    link = changes(plain.Delegation.link)
    unlink = changes(plain.Delegation.unlink)
    update = changes(plain.Delegation.update)


class Replays(Twin[plain.Replays]):
    """`namzu_store.Replays`, awaited."""

    checkpoint = reads(plain.Replays.checkpoint)
    checkpoints = reads(plain.Replays.checkpoints)
    completed_tools = reads(plain.Replays.completed_tools)
    decisions = reads(plain.Replays.decisions)
    pending_decisions = reads(plain.Replays.pending_decisions)
    prepare = reads(plain.Replays.prepare)
    fork = changes(plain.Replays.fork)


class Archive(Twin[plain.Archive]):
    """`namzu_store.Archive`, awaited."""

    put = changes(plain.Archive.put)
    restore = changes(plain.Archive.restore)
    retain = changes(plain.Archive.retain)


class Memory(Twin[plain.Memory]):
    """`namzu_store.Memory`, awaited."""

    get = reads(plain.Memory.get)
    list = reads(plain.Memory.list)
    create = changes(plain.Memory.create)
    delete = changes(plain.Memory.delete)
    update = changes(plain.Memory.update)


class SharedFolder(Twin[plain.SharedFolder]):
    """`namzu_store.SharedFolder`, awaited."""

    manifest = reads(plain.SharedFolder.manifest)
    path = reads(plain.SharedFolder.path)
    add_plan = changes(plain.SharedFolder.add_plan)
    add_source = changes(plain.SharedFolder.add_source)
    agent_folder = changes(plain.SharedFolder.agent_folder)
    write_brief = changes(plain.SharedFolder.write_brief)


class Workspaces(Twin[plain.Workspaces]):
    """`namzu_store.Workspaces`, awaited."""

    inspect = reads(plain.Workspaces.inspect)
    branch = changes(plain.Workspaces.branch)
    create = changes(plain.Workspaces.create)
    dispose = changes(plain.Workspaces.dispose)
    scratch = changes(plain.Workspaces.scratch)
    shared = opens(plain.Workspaces.shared, lambda _, folder: SharedFolder(folder))
