"""Values as people read them: HTML, and text for a terminal. No store is opened here."""
