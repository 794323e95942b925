"""Messages and times as each vendor and each person spells them. No I/O."""
