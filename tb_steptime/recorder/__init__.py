"""The recorder, which runs inside the user's training process.

It needs the standard library and the user's framework only, and runs on Python 3.7. Its API is what
`tb_steptime` exports; every submodule is private. `docs/log-format.md` says what it writes.

    launch, bootstrap/                   the `record` command, and its injection into another Python
    api, keras_callback, session_hook    recording from code
    adapters/                            what is observed in each framework
    lifecycle/                           starting and stopping; imports, forks and exits
    kit/                                 what adapters are built from
    session                              one recording
    timing/                              steps, waits, saves, tracing and the sampler
    log/                                 the records, and the bytes on disk
    base/                                the clock, stacks, and plain data about frameworks

Each imports only from those below it.
"""
