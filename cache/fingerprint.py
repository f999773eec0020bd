"""What shapes a cache's features. Features with different fingerprints must never be mixed."""

Fingerprint = dict[str, str | int]


def describe_difference(first: Fingerprint, second: Fingerprint) -> str:
    return "; ".join(
        f"{name} is {first.get(name)} against {second.get(name)}"
        for name in sorted(first.keys() | second.keys())
        if first.get(name) != second.get(name)
    )
