#!/bin/sh
# Train every config in a folder: ./run_experiments.sh DIR [options of `ssed sweep`]
python="$(dirname "$0")/.venv/bin/python"
if [ -n "$VIRTUAL_ENV" ] || [ ! -x "$python" ]; then
    python=python3
fi
exec "$python" -P -m ssed sweep "$@"
