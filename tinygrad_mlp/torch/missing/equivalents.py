"""What to write in place of the names of PyTorch's that programs use most, by their paths."""

_FOURIER = (
    "Tensors are real, so multiply by the transform's matrix: "
    "`m = np.fft.rfft(np.eye(x.shape[-1])); real, imag = x @ m.real, x @ m.imag`. For a long "
    "signal, call np.fft inside a tg.primitive, or on x.numpy() if it needs no gradient."
)
_UNPADDED = (
    "Run each sequence alone, without padding: `outputs, states = zip(*map(rnn, sequences))`. "
    "In a padded batch, the padding changes the final state, and every output of a two-way layer."
)

_BY_ADVICE = {
    "Write tg.jit(f), which also takes a Module.": "compile",
    "Write tg.export_onnx(path, model, *example_inputs).": "onnx",
    "Use tg.grad, tg.vmap, tg.jacobian and nn.functional_call.": "func autograd.functional",
    "Use tg.jvp.": "autograd.forward_ad",
    "Write tg.primitive(forward, rule), with one rule(grad, out, *inputs) for each input.": (
        "autograd.Function"
    ),
    "Call loss.backward().": "autograd.backward",
    "Write tg.testing.gradcheck(f, *inputs).": "autograd.gradcheck autograd.gradgradcheck",
    "Write `with tg.detect_anomaly():`.": "autograd.set_detect_anomaly autograd.detect_anomaly",
    "Write tg.recompute(f)(x).": "utils.checkpoint",
    "Call scipy.special's functions on Tensors.": "special",
    "Write tg.set_default_dtype(tg.float32).": "set_default_tensor_type",
    "Use tg.float32.": "bfloat16 Tensor.bfloat16 nn.Module.bfloat16",
    "Use np.set_printoptions.": "set_printoptions",
    "Set OMP_NUM_THREADS before Python starts.": "set_num_threads get_num_threads",
    "Runs repeat after tg.manual_seed(seed), so leave it out.": "use_deterministic_algorithms",
    "Write tg.manual_seed(seed).": "random seed initial_seed",
    "Write tg.norm(a[..., :, None, :] - b[..., None, :, :], dim=-1).": "cdist",
    "Write input + tg.bmm(batch1, batch2).": "baddbmm",
    "Write tg.std(x, dim) and tg.mean(x, dim).": "std_mean",
    "Write tg.var(x, dim) and tg.mean(x, dim).": "var_mean",
    "Write tg.cat.": "concatenate",
    "Use np.linalg.inv, which takes Tensors.": "inverse Tensor.inverse",
    "Write tg.randint(low, high, t.shape).": "randint_like",
    "Write t.new_zeros(shape) or t.new_tensor(data).": "Tensor.new Tensor.new_empty",
    "Write t = t.reshape(shape).": "Tensor.resize_ Tensor.resize_as_",
    "Write t.copy_(tg.randint(low, high, t.shape)).": "Tensor.random_",
    "Write t[mask] = source.": "Tensor.masked_scatter Tensor.masked_scatter_",
    "Write t[index] = value.": "Tensor.index_fill_ Tensor.index_copy_ Tensor.index_put_",
    "For the pair of values and indices, write t.max(dim=1).": "Tensor.values Tensor.indices",
    "Any layout will do here, so leave it out.": "Tensor.is_contiguous",
    "Call register_hook on the module's output, from a forward hook.": (
        "nn.Module.register_full_backward_hook nn.Module.register_backward_hook"
    ),
    "Write dict(model.named_modules())[path].": "nn.Module.get_submodule",
    "Write dict(model.named_parameters())[path].": "nn.Module.get_parameter",
    "Write vector, unpack = tg.pack(model).": (
        "nn.utils.parameters_to_vector nn.utils.vector_to_parameters"
    ),
    "Write x.clamp(0, 6).": "nn.ReLU6 nn.functional.relu6",
    "Write x.clamp(-1, 1).": "nn.Hardtanh nn.functional.hardtanh",
    "Write a, b = x.chunk(2, dim=-1), and a * b.sigmoid().": "nn.GLU nn.functional.glu",
    "Write tg.where(x > 0, x, slope * x), with a Parameter.": "nn.PReLU nn.functional.prelu",
    "Write x * F.softplus(x).tanh().": "nn.Mish nn.functional.mish",
    "Write 1.0507 * F.elu(x, 1.6733).": "nn.SELU nn.functional.selu",
    "Write nn.GroupNorm(channels, channels, affine=False).": (
        "nn.InstanceNorm1d nn.InstanceNorm2d nn.functional.instance_norm"
    ),
    "Write tg.norm(a - b, dim=-1).": "nn.PairwiseDistance nn.functional.pairwise_distance",
    "Write F.softmax((logits - (-tg.rand_like(logits).log()).log()) / tau, dim=-1).": (
        "nn.functional.gumbel_softmax"
    ),
    "In forward, write F.linear(x, w / np.linalg.norm(w, 2), b).": "nn.utils.spectral_norm",
    "In forward, write F.linear(x, gain * F.normalize(w, dim=1), b).": "nn.utils.weight_norm",
    _FOURIER: "fft",
    _UNPADDED: """
        nn.utils.rnn.pack_padded_sequence nn.utils.rnn.pad_packed_sequence
        nn.utils.rnn.pack_sequence nn.utils.rnn.PackedSequence
    """,
    "Everything runs on the CPU, so leave it out.": """
        amp autocast xpu mps set_float32_matmul_precision set_default_device cuda.synchronize
        cuda.set_device cuda.current_device cuda.get_device_name nn.DataParallel Tensor.pin_memory
    """,
}

EQUIVALENTS = {path: advice for advice, paths in _BY_ADVICE.items() for path in paths.split()}
