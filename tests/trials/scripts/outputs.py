"""Treats the directory that it is given as training scripts do. It needs no framework."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import tb_steptime

habit, out = sys.argv[1], Path(sys.argv[2])
first = 0
if habit == "clears":
    shutil.rmtree(out)
    out.mkdir()
elif habit == "clears_in_a_shell":
    subprocess.run(f"rm -rf '{out}'/* && echo new > '{out}'/log.txt", shell=True, check=True)
elif habit == "resumes":
    first = json.loads((out / "last.json").read_text())["step"]
elif habit == "lingers":
    subprocess.Popen(["sleep", sys.argv[3]], start_new_session=True)
elif habit == "uploads":
    socket.create_connection(("127.0.0.1", int(sys.argv[3]))).close()
elif habit == "grows":
    with open(out / "large.bin", "ab") as file:
        file.write(b"more")

for step in range(first, 10**9 if habit == "lingers" else 10):
    with tb_steptime.step():
        sum(range(1000))
    with open(out / "log.txt", "a") as log:
        print(step, file=log)
    (out / "last.json").write_text(json.dumps({"step": step}))
    if habit == "rotates":
        os.replace(out / "last.json", out / "old/1.json")
        for each in out.glob("old/0.json"):
            each.unlink()

if habit == "idles":
    time.sleep(2)
