"""What to write in place of the names of PyTorch's that programs use most, by their paths."""

_FOURIER = (
    "Tensors are real, so multiply by the transform's matrix: "
    "`m = np.fft.rfft(np.eye(x.shape[-1])); real, imag = x @ m.real, x @ m.imag`. For a long "
    "signal, call np.fft inside a tg.primitive, or on x.numpy() if it needs no gradient."
)
_SCATTER = (
    "To add, use scatter_add. For the maximum of the rows in each of n groups, write "
    "`maxima = torch.stack([src[groups == i].amax(0) for i in range(n)])`."
)
_UNPADDED = (
    "Run each sequence alone, without padding: `outputs, states = zip(*map(rnn, sequences))`. "
    "In a padded batch, the padding changes the final state, and every output of a two-way layer."
)

_BY_ADVICE = {
    "Leave it out, or for speed write tg.jit(f), which also takes a Module.": "compile jit",
    "Write tg.export_onnx(path, model, *example_inputs).": "onnx",
    "Use tg.grad, tg.vmap, tg.jacobian and tg.nn.functional_call.": "func vmap",
    "Use tg.jvp.": "autograd.forward_ad",
    "Write tg.testing.gradcheck(f, *inputs).": "autograd.gradcheck autograd.gradgradcheck",
    "Write `with tg.detect_anomaly():`.": "autograd.set_detect_anomaly autograd.detect_anomaly",
    "Write tg.recompute(f)(x).": "utils.checkpoint",
    "Call scipy.special's functions on Tensors.": "special erfc Tensor.erfc xlogy Tensor.xlogy",
    "Write torch.set_default_dtype(torch.float32).": "set_default_tensor_type",
    "Use torch.float32.": "bfloat16 Tensor.bfloat16 nn.Module.bfloat16",
    "Write torch.manual_seed(seed).": "random seed initial_seed",
    "Checkpoints of tg.save that have the optimiser hold the random stream too.": (
        "get_rng_state set_rng_state"
    ),
    _SCATTER: "scatter_reduce Tensor.scatter_reduce Tensor.scatter_reduce_",
    "Write t = t.reshape(shape).": "Tensor.resize_ Tensor.resize_as_",
    "Write t[indices] = values.": "Tensor.index_put_",
    "Write t.amin(dim), t.amax(dim).": "aminmax Tensor.aminmax",
    "Write t - t.trunc().": "frac Tensor.frac",
    "Write t.sign().": "sgn Tensor.sgn",
    "Write torch.arange(start, end + step, step).": "range",
    "Use torch.linalg's function of this name.": "cholesky qr Tensor.cholesky Tensor.qr",
    "Write torch.linalg.solve(L @ L.mT, B).": "cholesky_solve Tensor.cholesky_solve",
    "For the pair of values and indices, write t.max(dim).": "Tensor.values Tensor.indices",
    "Leave out memory_format=.": "contiguous_format channels_last",
    "Save the weights as safetensors, and read them with torch.load.": "hub",
    "Time the program with Python's cProfile.": "profiler autograd.profiler",
    "Keep the numbers in a list, and plot them with Matplotlib.": "utils.tensorboard",
    "Training runs in one process, so leave it out.": "distributed nn.parallel",
    "Keep a deepcopy of the model, and lerp_ its parameters after each step.": "optim.swa_utils",
    "Use Python's multiprocessing. Tensors are copied between processes.": "multiprocessing",
    "Call register_hook on the module's output, from a forward hook.": (
        "nn.Module.register_full_backward_hook nn.Module.register_backward_hook"
    ),
    "Write F.group_norm(x, x.shape[1], weight, bias).": "nn.functional.instance_norm",
    "Write tg.norm(a - b, dim=-1).": "nn.PairwiseDistance nn.functional.pairwise_distance",
    "In forward, write F.linear(x, w / np.linalg.norm(w, 2), b).": "nn.utils.spectral_norm",
    "In forward, write F.linear(x, gain * F.normalize(w, dim=1), b).": "nn.utils.weight_norm",
    _FOURIER: "fft",
    _UNPADDED: """
        nn.utils.rnn.pack_padded_sequence nn.utils.rnn.pad_packed_sequence
        nn.utils.rnn.pack_sequence nn.utils.rnn.PackedSequence
    """,
    "Everything runs on the CPU, so leave it out.": """
        amp autocast xpu mps set_float32_matmul_precision set_default_device cuda.synchronize
        cuda.amp backends.cuda get_num_threads set_num_interop_threads
        cuda.set_device cuda.current_device cuda.get_device_name nn.DataParallel Tensor.pin_memory
    """,
}

EQUIVALENTS = {path: advice for advice, paths in _BY_ADVICE.items() for path in paths.split()}
