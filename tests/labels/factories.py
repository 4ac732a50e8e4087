from ssed.labels.writers import FORMATS


def write_labels(directory, format_name, events, recording=None):
    path = directory / f"out{FORMATS[format_name].suffix}"
    with path.open("w", encoding="utf-8", newline="") as file:
        FORMATS[format_name](file, recording).write(events)
    return path
