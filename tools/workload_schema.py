"""The parameters of the built-in workloads, for the schema."""

from schema_parts import Json, described, either, one_or_more, record, ref


def _positive(default: int, meaning: str = "") -> Json:
    return ref("positive", f"{meaning} The default is {default}.".strip())


_TRAINING = {
    "samples": _positive(256),
    "batch": _positive(64, "The global batch."),
    "epochs": _positive(4),
    "features": _positive(8, "The input's width."),
    "hidden": _positive(16, "The hidden layers' width."),
    "outputs": _positive(2, "The output's width."),
    "lr": ref("number", "The learning rate."),
    "dtype": ref("dtype", "Of the parameters, activations and gradients."),
    "seed": ref("count", "Of the data, its order and the first weights."),
    "compute": ref("duration", "The virtual time that a rank takes for a sample."),
}
_CAME = _TRAINING | {
    "weight_decay": ref("number", "CAME's weight decay. The default is 0."),
    "decay_rate": ref("number", "CAME's decay rate. The default is 0, for none."),
}
_PARAMETERS = {
    "ddp": {**_TRAINING, "bucket_bytes": ref("size", "Gradients are averaged in such buckets.")},
    "sharded_came": {
        **_CAME,
        "model_parallel": ref("positive", "The default makes the squarest mesh."),
        "opt_shard": ref("integer", "The optimizer's shard. The default is -1."),
    },
    "pipeline": {
        **_TRAINING,
        "layers": _positive(4, "They are dealt out to the stages."),
        "microbatches": _positive(8),
    },
    "moe": {**_TRAINING, "experts": _positive(8)},
    "elastic": {
        **_CAME,
        "checkpoint_every": _positive(3, "In steps."),
        "regroups": ref("count", "How often the survivors may regroup. The default is 8."),
    },
    "meta_step": {
        "tensor_parallel": _positive(1, "The shards of a stage."),
        "pipeline_parallel": _positive(1, "The stages."),
        "steps": _positive(1),
        "microbatches": _positive(2),
        "activation_bytes": ref("size", "On each rank. The default is 64MiB."),
        "gradient_bytes": ref("size", "On each rank. The default is 1GiB."),
        "compute": ref("duration", "For one microbatch on one stage, each way."),
    },
    "naive_mean_var": {
        "samples": _positive(4, "On each rank, for each mean."),
        "dtype": ref("dtype", "Of the samples. The default is float16."),
        "means": described(one_or_more(ref("number")), "One for each feature."),
        "spread": ref("number", "How far a sample may be from its mean."),
        "average": ref("flag", "Average the ranks' means, rather than add their sums."),
    },
}


def workload_schema() -> Json:
    name = {
        "description": "A built-in workload, or one of your own.",
        "type": "string",
        "examples": list(_PARAMETERS),
    }
    rules = [
        {
            "if": {"properties": {"name": {"const": workload}}, "required": ["name"]},
            "then": record({"name": name} | parameters, ["name"]),
        }
        for workload, parameters in _PARAMETERS.items()
    ]
    return either(
        name, {"type": "object", "properties": {"name": name}, "required": ["name"], "allOf": rules}
    )
