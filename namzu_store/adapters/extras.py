"""Says how to install the framework that an adapter needs."""


def missing(extra: str, error: ModuleNotFoundError) -> ModuleNotFoundError:
    advice = f"Install the extra: pip install 'namzu-store[{extra}]'"
    return ModuleNotFoundError(f"{error}. {advice}", name=error.name)
