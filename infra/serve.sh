#!/usr/bin/env bash
# A container's main process. The service needs a model, so it waits until one has been added.
set -euo pipefail
until kithface audit model champion >/dev/null; do
    sleep 15
done
exec kithface up --foreground --port 8470
