"""Names that programs rely on. The manual's tables and the schema follow the code, so they would
not notice the loss of one. Removing one needs an upgrade step in the changelog.
"""

FLAGS = """
    --align --allow-network --allow-numerics --budget --fail-on --fit --force --format --jq
    --limit --logdir --max-slowdown --memory --min-duration --no-source --offset
    --peak-flops --quiet --rank --scheduler --skip-bad --steps --steptime_limit --table
    --time --trace-every --verify
"""
CHOICES = {
    "--align": "keep pack overlay",
    "--format": "text json csv markdown html",
    "--table": "layers steps saves findings budget fits ranks code",
}
FINDINGS = """
    accelerator-idle anomaly-detection call-setup copies crash dense-update device-sync
    eager-execution epoch-overhead evaluation-overhead example-loop float32
    garbage-collection gradient-syncs graph-growth hot-layer input-bound iterator-restarts
    kept-graphs list-conversion memory-growth model-splitting padding python-gap
    python-in-step python-op rebuilt-model repeated-work retracing save-overhead
    shape-compiles slow-dtype slow-first-save slow-line slow-op slowdown stalls
    step-overhead straggler stuck summaries tiny-ops too-many-threads unpinned-copies
    worker-restarts
"""
REPORT = {
    "": "schema runs",
    ".runs": """
        name start duration_s recorded scope device_peak_bytes memory speed graph_breaks steps
        fits restarts budget ranks attributed owned layer_steps layers op_types traces pipeline
        saves findings verdict patches code hints notices
    """,
    ".runs.memory": """
        peak_bytes step phase layer note basis kinds layers host_bytes workers_bytes
        device_bytes needed_bytes room_bytes cures
    """,
    ".runs.memory.layers": "name bytes kinds",
    ".runs.memory.cures": "id advice peak_bytes saved_bytes fits code",
    ".runs.speed": """
        step_flops basis flops_per_s compute_flops_per_s device dtype peak_flops_per_s mfu
        compute_mfu note
    """,
    ".runs.graph_breaks": "where reason",
    ".runs.steps": """
        kind count traced median_s p95_s basis source kinds batch_size examples_per_s
        tokens_per_s next_1000_steps_s steady_examples_per_s
    """,
    ".runs.fits": """
        number where model start end epochs steps traced median_s compile_s evaluation_s save_s
        batch_size examples_per_s
    """,
    ".runs.restarts": "start step downtime_s repeated_steps checkpoint",
    ".runs.budget": "total_s parts",
    ".runs.budget.parts": "id label seconds basis",
    ".runs.ranks": "rank host compute_s communication_s waiting_s copies_s idle_s overlap late_s",
    ".runs.layer_steps": "count kind step_us note",
    ".runs.layers": """
        name kind type op_us forward_us backward_us optimizer_us wall_us host_us inferred_us
        bytes peak_bytes executions kernels python_us parameters flops flops_per_s output_shape
        dtype forward_wall_us backward_wall_us optimizer_wall_us
    """,
    ".runs.traces": "step kind start duration_us op_us warmup count fit",
    ".runs.pipeline": "wait_us step_us every_step note stages",
    ".runs.pipeline.stages": "name function own_us bottleneck",
    ".runs.saves": """
        kind step start duration_s basis state bytes api path where background_s error
    """,
    ".runs.findings": "id subject summary cost_s severity where rank evidence fix fix_code",
    ".runs.verdict": "state text unchecked code caveat threads",
    ".runs.verdict.unchecked": "reason ids",
    ".runs.patches": "finding id where does changes_results notes refused",
    ".runs.code": "total_s note lines calls",
    ".runs.code.lines": "where text seconds activities",
    ".runs.code.lines.activities": "label seconds",
    ".runs.code.calls": "depth function where text is_yours seconds",
}
