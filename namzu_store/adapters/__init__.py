"""Session stores for agent frameworks. Each module needs its extra and is imported on use."""
