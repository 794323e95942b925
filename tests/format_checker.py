"""Holds a log against the closed schemas of the format. It shares no code with the package."""

import hashlib
import json
import re
from pathlib import Path

UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[1-8][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
SHA = re.compile(r"[0-9a-f]{64}")
TEXT = re.compile(".+", re.S)
# The first release wrote no stand-ins and wrapped no state, and a log's past cannot change.
FIRST_RELEASE = {
    json.loads(file.read_bytes().partition(b"\n")[0])["sessionId"]
    for file in (Path(__file__).parent / "compatibility/1/home").rglob("*")
    if file.suffix in (".jsonl", ".tombstone")
}


def one_of(words):
    return lambda value: value in words.split()


def count(value):
    return type(value) is int and 0 <= value < 2**53


def positive(value):
    return count(value) and value >= 1


def number(value):
    return type(value) in (int, float) and value >= 0


def source(value):
    """What every release of the SDK accepts."""
    is_context = isinstance(value, dict) and value.get("type") == "runtime-context"
    return not is_context or matches(value, {"type": str, "kind": CONTEXT_KIND})


def body(value):
    return isinstance(value, dict) and ROLE(value.get("role")) and source(value.get("source"))


def working_state(value):
    """The SDK restores these fields unchecked, and passes over any other."""
    return isinstance(value, dict) and matches(
        {name: value.get(name) for name in WORKING_STATE}, WORKING_STATE
    )


def anything(value):
    return True


def matches(value, shape):
    if isinstance(shape, dict):
        fields = {name.rstrip("?"): (part, name.endswith("?")) for name, part in shape.items()}
        return (
            isinstance(value, dict)
            and value.keys() <= fields.keys()
            and all(
                matches(value[name], part) if name in value else optional
                for name, (part, optional) in fields.items()
            )
        )
    if isinstance(shape, list):
        return isinstance(value, list) and all(matches(item, shape[0]) for item in value)
    if isinstance(shape, tuple):
        return any(matches(value, choice) for choice in shape)
    if isinstance(shape, re.Pattern):
        return isinstance(value, str) and bool(shape.fullmatch(value))
    return isinstance(value, shape) if isinstance(shape, type) else shape(value)


# fmt: off
ROLE = one_of("system user assistant tool")
KIND = one_of("agent_spawn user_handoff intervention")
CONTEXT_KIND = one_of("advisory answer-review auto-continuation job-exit limit-finalization "
                      "repeat-call steering step-context structured-output task-completion")
REQUEST = one_of("plan_approval tool_review iteration_checkpoint user_question")
USAGE = {"promptTokens": count, "completionTokens": count, "totalTokens": count,
         "cachedTokens": count, "cacheWriteTokens": count, "reasoningTokens?": count}
COST = {"totalCost": number, "cacheDiscount": number, "unpricedTokens": count}
ACTOR = ({"kind": one_of("user"), "userId": str, "tenantId": UUID},
         {"kind": one_of("agent"), "agentId": str, "tenantId": UUID},
         {"kind": one_of("system"), "role": re.compile("sys_.+"), "tenantId": UUID})
SPILL = {"path": str, "manifest": str, "bytes": count, "sha256": SHA}
REF = {"protocol": TEXT, "kind": one_of("session thread context"), "externalId": TEXT}
POINTER = {"seq": positive, "offset": count, "length": positive, "sha256": SHA}
WORKING_STATE = {"task": str, "plan": [dict], "files": [dict], "toolResults": [dict],
                 "decisions": [str], "failures": [str], "discoveries": [str], "environment": [str],
                 "userRequirements": [str], "assistantNotes": [str], "evicted": dict}
CHECKPOINT = {"v": lambda v: v == 1, "kind": one_of("checkpoint"), "checkpointId": UUID,
              "sessionId": UUID, "turnId": UUID, "iteration": count, "throughSeq": positive,
              "throughSha256": SHA, "tokenUsage": USAGE, "costInfo": COST,
              "guards": {"iteration": count, "elapsedMs": count},
              "review": {"structuredAttempts": count, "answerAttempts": count,
                         "nativeStructuredAttempts": count},
              "workingState?": working_state, "turnCreatedAt": TIME, "createdAt": TIME}


def settlement(statuses):
    return {"status": one_of(statuses), "iterations": count, "usage": USAGE, "cost": COST,
            "durationMs": count, "resultSource": one_of("model"), "abandonedTaskIds": [str],
            "abandonedJobIds": [str], "resultMessageId?": UUID}


IN_TURN = {
    "turn_started": {"userMessageId": UUID, "systemPrompt?": str,
                     "config": {"model": str, "tokenBudget": count, "timeoutMs": count}},
    "turn_paused": {"reason": str, "checkpointId": UUID},
    "turn_resuming": {"fromCheckpointId": UUID, "resolvedDecisionId?": str},
    "turn_completed": {"result": str, "settlement": settlement("completed cancelled"),
                       "stopReason?": one_of("end_turn cancelled"), "resultSpill?": SPILL},
    "turn_failed": {"error": str, "settlement": settlement("failed"),
                    "failure?": {"code": str, "message": str, "retryable": bool}},
    "message": {"messageId": UUID, "role": ROLE, "content": body, "spill?": SPILL,
                "kind?": one_of("prompt steering auto-continuation context")},
    "checkpoint_written": {"checkpointId": UUID, "iteration": count, "throughSeq": positive,
                           "throughSha256": SHA, "path": str, "docSha256": SHA},
    "decision_requested": {"decisionId": TEXT, "checkpointId": UUID, "deadlineAt?": TIME,
                           "request": lambda r: REQUEST(r["type"]) and matches(r["checkpointId"], UUID)},
    "decision_resolved": {"decisionId": TEXT, "decision": lambda d: type(d["action"]) is str,
                          "resolvedBy": ACTOR},
    "child_session_spawned": {"childSessionId": UUID, "toolCallId": TEXT, "kind": KIND,
                              "description": str, "path": re.compile(r"subagents/.{36}\.jsonl")},
    "tool_executing": {"toolUseId": str, "toolName": str, "input": anything},
    "tool_completed": {"toolUseId": str, "toolName": str, "result": str, "isError": bool,
                       "durationMs?": number},
    "token_usage_updated": {"usage": USAGE | {"cacheWriteTtlTokens?": {"oneHour": count}},
                            "cost": COST, "namzu_store?": dict},  # its payload is open
}
ANYWHERE = {
    "session_started": {
        "projectId": UUID, "cwd": TEXT, "agent": {"id": str, "name": str, "type?": str},
        "tenantId?": UUID, "topicId?": UUID,
        "parent?": {"sessionId": UUID, "turnId": UUID, "toolCallId": TEXT, "rootSessionId": UUID,
                    "depth": positive, "kind": KIND},
        "forkedFrom?": {"sessionId": UUID, "turnId": UUID, "checkpointId": UUID}},
    "session_updated": {"title?": str, "titleSource?": one_of("derived named"), "archived?": bool,
                        "externalRefs?": {"add?": [REF], "remove?": [REF]}},
    "message_replaced": {"targetMessageId": UUID, "content": body, "spill?": SPILL,
                         "reason": one_of("pin-slot guardrail_blocked guardrail_rewritten review "
                                          "outstanding_work structured_output history-repair")},
    "compaction": {"compactionId": TEXT, "strategy": TEXT, "trigger": one_of("auto manual"),
                   "replacesSeqRange": [positive], "summary": ([body], SPILL),
                   "keptMessageIds": [UUID], "tokensBefore": count, "tokensAfter": count},
    "checkpoint_pruned": {"checkpointIds": lambda ids: ids and matches(ids, [UUID])},
    "child_session_ended": {"childSessionId": UUID, "usage": USAGE, "cost": COST,
                            "status": one_of("idle pending running completed failed cancelled")},
    "audit": {"auditId": str, "actor": ACTOR, "action": str, "reason?": str,
              "outcome": one_of("success failure refused approved")},
    "log_repaired": {"truncatedBytes": positive, "lastGoodSeq": count},
}
ENVELOPE = {"v": lambda v: v == 1, "type": str, "id": UUID, "sessionId": UUID, "turnId?": UUID,
            "seq": positive, "ts": TIME, "prev": (POINTER, type(None)), "gen": positive}
CLOSING = {"turn_completed", "turn_failed"}
WHILE_PAUSED = CLOSING | {"turn_resuming", "decision_requested", "decision_resolved", "audit",
                          "checkpoint_pruned", "log_repaired", "message_replaced",
                          "session_updated"}
# fmt: on


def check_spills(value, folder):
    for spill in (value.get(key) for key in ("spill", "resultSpill", "summary")):
        if matches(spill, SPILL):
            data = (folder / spill["path"]).read_bytes()
            assert (len(data), hashlib.sha256(data).hexdigest()) == (
                spill["bytes"],
                spill["sha256"],
            )
            manifest = json.loads((folder / spill["manifest"]).read_text())
            assert manifest.keys() == {
                "v",
                "kind",
                "content",
                "key",
                "bytes",
                "sha256",
                "createdAt",
            }
            assert hashlib.sha256(manifest["key"].encode()).hexdigest() in spill["path"]
            if spill is not value.get("resultSpill"):
                assert matches(json.loads(data), (body, [body])), spill["path"]


def check_checkpoint(record, folder):
    """Unless it was pruned since, or damaged by a test."""
    if record["type"] == "checkpoint_written" and (file := folder / record["path"]).exists():
        data = file.read_bytes()
        if hashlib.sha256(data).hexdigest() == record["docSha256"]:
            assert matches(json.loads(data), CHECKPOINT), file


def check_owner(started):
    """The SDK continues only a session with both ids, and its terminal app only in this topic."""
    assert {"tenantId", "topicId"} <= started.keys(), started
    if "topicId" in started["agent"].get("type", ""):
        h = hashlib.sha256(b"namzu:cli-topic:" + started["projectId"].encode()).hexdigest()
        assert started["topicId"].replace("-", "") == f"{h[:12]}8{h[13:16]}a{h[17:32]}"


def check_log(path):
    """Returns the records. A torn tail is allowed."""
    path, records, prev, offset = Path(path), [], None, 0
    turn, paused, turn_gen, prompt = None, False, 0, None
    for seq, raw in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        line, where = raw + b"\n", f"{path}:{seq}"
        record = json.loads(line.decode())
        kind = record["type"]
        assert len(line) <= 4 << 20, where
        assert matches(record, ENVELOPE | (IN_TURN | ANYWHERE)[kind]), f"{where}: {raw[:900]}"
        assert (record["seq"], record["prev"]) == (seq, prev), where
        assert (kind == "session_started") == (seq == 1), where
        assert path.stem in (record["sessionId"], "project"), where
        assert not records or record["gen"] >= records[-1]["gen"], where
        assert kind not in IN_TURN or "turnId" in record, where
        assert not paused or kind in WHILE_PAUSED, where
        if prompt and record["gen"] == turn_gen:
            assert record.get("messageId") == prompt, where
        prompt = record.get("userMessageId")
        if kind == "turn_started":
            assert turn is None, where
            turn, turn_gen = record["turnId"], record["gen"]
        elif "turnId" in record:
            assert record["turnId"] == turn, where
            interrupted = not paused and record["gen"] != turn_gen
            assert not interrupted or kind in CLOSING | {"turn_resuming"}, where
        if kind == "turn_resuming":
            turn_gen = record["gen"]
        if kind in CLOSING | {"turn_paused", "turn_resuming"}:
            turn, paused = None if kind in CLOSING else turn, kind == "turn_paused"
        if kind == "message":
            assert record["role"] == record["content"]["role"], where
        if kind == "compaction":
            first, last = record["replacesSeqRange"]
            assert first <= last < seq, where
        assert record.get("throughSeq", 0) < seq, where
        check_spills(record, path.with_suffix(""))
        if record["sessionId"] not in FIRST_RELEASE:
            check_checkpoint(record, path.with_suffix(""))
        digest = hashlib.sha256(line).hexdigest()
        prev = {"seq": seq, "offset": offset, "length": len(line), "sha256": digest}
        offset += len(line)
        records.append(record)
    assert records, path
    if records[0]["sessionId"] not in FIRST_RELEASE:
        check_owner(records[0])
    return records


def check_home(home):
    logs = [log for log in Path(home).glob("projects/**/*.jsonl") if "worktrees" not in log.parts]
    for log in (*logs, *Path(home).glob("projects/**/*.annotations")):
        check_log(log)
    for file in Path(home).glob("projects/*/project.json"):
        project = json.loads(file.read_text())
        shape = {"v": positive, "kind": one_of("project"), "projectId": UUID, "cwd": str}
        assert matches(project, shape | {"slug": str, "createdAt": TIME}), file
        assert project["slug"] == file.parent.name
    return len(logs)
