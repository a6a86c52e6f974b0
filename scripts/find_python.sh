#!/usr/bin/env bash
# Prints the path of a Python of the given version, such as 3.7, or fails. PYTHON37 and the like name one.
set -u
version=$1
named=PYTHON${version/./}
own=$PWD/.venvs/python$version
for python in "${!named:-}" "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python "$own/bin/python"; do
  "$python" -c "import sys; assert sys.version.startswith('$version.'); print(sys.executable)" 2>/dev/null && exit
done
for conda in micromamba mamba conda; do
  if command -v "$conda" >/dev/null; then
    "$conda" create -q -y -p "$own" -c conda-forge "python=$version" >&2 && echo "$own/bin/python" && exit
  fi
done
exit 1
