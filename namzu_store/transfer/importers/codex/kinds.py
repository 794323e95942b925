"""The kinds of line that Codex is known to write. Any other is named in the import's report."""

MESSAGE_LINES = ("response_item", "inter_agent_communication")

LINES = frozenset({
    *MESSAGE_LINES, "compacted", "dynamic_tools_updated", "event_msg",
    "inter_agent_communication_metadata", "realtime_item", "retained_context",
    "security_risk_score", "session_meta", "state", "token_usage_record", "turn_context",
    "world_state",
})  # fmt: skip

ITEMS = frozenset({
    "additional_tools", "agent_message", "compaction", "compaction_summary", "compaction_trigger",
    "configuration_update", "context_compaction", "custom_tool_call", "custom_tool_call_output",
    "function_call", "function_call_output", "ghost_snapshot", "image_generation_call",
    "local_shell_call", "message", "reasoning", "tool_search_call", "tool_search_output",
    "web_search_call",
})  # fmt: skip
"""Of a `response_item`."""

EVENTS = frozenset({
    "agent_message", "agent_reasoning", "agent_reasoning_raw_content",
    "collab_agent_interaction_end", "collab_agent_spawn_end", "collab_close_end",
    "collab_resume_end", "collab_waiting_end", "context_compacted", "dynamic_tool_call_request",
    "dynamic_tool_call_response", "entered_review_mode", "error", "exec_command_end",
    "exited_review_mode", "guardian_assessment", "image_generation_end", "item_completed",
    "mcp_tool_call_end", "patch_apply_end", "sub_agent_activity", "task_complete", "task_started",
    "thread_goal_updated", "thread_name_updated", "thread_rolled_back", "thread_settings_applied",
    "token_count", "turn_aborted", "turn_complete", "turn_started", "undo_completed",
    "user_message", "view_image_tool_call", "web_search_end",
})  # fmt: skip
"""Of an `event_msg`. Most repeat an item for the screen."""
