#!/usr/bin/env bash
# Prints the path of a Python 3.7, which TensorFlow 1.15 needs, or fails.
set -u
for python in "${PYTHON37:-}" python3.7 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.7*/bin/python .venvs/python37/bin/python; do
  "$python" -c 'import sys; assert sys.version_info[:2] == (3, 7); print(sys.executable)' 2>/dev/null && exit
done
for conda in micromamba mamba conda; do
  if command -v "$conda" >/dev/null; then
    "$conda" create -q -y -p "$PWD/.venvs/python37" -c conda-forge python=3.7 >&2 &&
      echo "$PWD/.venvs/python37/bin/python" && exit
  fi
done
exit 1
