"""The documented names of PyTorch 2.13 that we lack, by the module or class that has them."""

NAMES = {
    "": """
        HalfTensor adaptive_avg_pool1d addbmm addmv addr adjoint aminmax amp angle arccosh arcsinh
        are_deterministic_algorithms_enabled argwhere as_strided as_strided_scatter asarray
        atleast_1d atleast_2d atleast_3d autocast avg_pool1d bartlett_window bfloat16 bilinear
        bitwise_left_shift bitwise_right_shift blackman_window block_diag broadcast_shapes can_cast
        cdouble celu_ cfloat chain_matmul channel_shuffle channels_last cholesky cholesky_inverse
        cholesky_solve combinations compile complex complex128 complex64 cond conj conj_physical
        contiguous_format conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
        conv_transpose3d copysign cosine_similarity cummax cummin cumulative_trapezoid diagflat
        diagonal_scatter distributed dsplit dstack empty_permuted empty_strided erfc fft fix fliplr
        flipud float_power fmax fmin frac frexp from_dlpack from_file frombuffer func gcd geqrf
        get_default_device get_deterministic_debug_mode get_device_module
        get_float32_matmul_precision get_num_interop_threads get_num_threads get_rng_state gradient
        hamming_window hann_window hardshrink hash_tensor heaviside histc histogram histogramdd
        hsplit hspmm hub i0 igamma igammac imag index_reduce init_num_threads initial_seed inner
        is_complex is_conj is_inference is_inference_mode_enabled is_nonzero is_storage isneginf
        isposinf isreal istft jit kaiser_window lcm ldexp lobpcg logaddexp2 logcumsumexp lu lu_solve
        lu_unpack matrix_exp mode mps msort multiprocessing mvlgamma nanmedian nanquantile nextafter
        nonzero_static onnx orgqr ormqr pairwise_distance pca_lowrank pdist pixel_shuffle
        pixel_unshuffle poisson polar polygamma positive prelu profiler
        promote_types qr quantization random range ravel real relu_ renorm resolve_conj resolve_neg
        result_type row_stack rrelu_ scatter_reduce seed segment_reduce select_scatter selu_
        set_default_device set_default_tensor_type set_deterministic_debug_mode
        set_float32_matmul_precision set_flush_denormal set_num_interop_threads set_rng_state sgn
        signal signbit sinc slice_scatter smm sparse sparse_bsc_tensor sparse_bsr_tensor
        sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor special
        sspaddmm stft svd_lowrank thread_safe_generator threshold_ to_dlpack trapezoid trapz
        triangular_solve uint16 uint32 uint64 unique_consecutive unravel_index vander vdot
        view_as_complex view_as_real vmap vsplit while_loop xlogy xpu
    """,
    "Tensor": """
        H absolute absolute_ acos_ acosh_ addbmm addbmm_ addmv addmv_ addr addr_ adjoint aminmax
        angle apply_ arccos arccos_ arccosh arccosh_ arcsin arcsin_ arcsinh arcsinh_ arctan arctan2
        arctan2_ arctan_ arctanh arctanh_ argwhere as_strided as_strided_ as_strided_scatter
        as_subclass asin_ asinh_ atan2_ atan_ atanh_ baddbmm_ bfloat16 bitwise_and_
        bitwise_left_shift bitwise_left_shift_ bitwise_not_ bitwise_or_ bitwise_right_shift
        bitwise_right_shift_ bitwise_xor bitwise_xor_ cauchy_ cdouble cfloat chalf char cholesky
        cholesky_inverse cholesky_solve coalesce col_indices conj conj_physical conj_physical_
        const_data_ptr copysign copysign_ corrcoef cosh_ cov crow_indices cummax cummin cumprod_
        cumsum_ data_ptr deg2rad deg2rad_ dense_dim diagflat diagonal_scatter digamma_ dim_order
        divide_ dsplit eq_ erf_ erfc erfc_ exp2_ expm1_ fix fix_ fliplr flipud float_power
        float_power_ floor_divide_ fmax fmin fmod_ frac frac_ frexp gcd gcd_ ge_ geometric_ geqrf
        ger get_device grad_dtype greater greater_ greater_equal greater_equal_ gt_ hardshrink
        heaviside heaviside_ histc histogram hsplit hypot hypot_ i0 i0_ igamma igamma_ igammac
        igammac_ imag index index_put index_put_ index_reduce_ indices inner int_repr is_coalesced
        is_complex is_conj is_cpu is_inference is_meta is_mps is_neg is_pinned is_set_to is_shared
        is_signed is_sparse_csr isneginf isposinf isreal istft itemsize kron lcm lcm_ ldexp ldexp_
        le_ less less_ less_equal less_equal_ lgamma_ log10_ log1p_ log2_ log_normal_ logaddexp
        logaddexp2 logcumsumexp logical_and_ logical_not_ logical_or_ logical_xor_ logit_ lt_ lu
        lu_solve mH map_ matrix_exp matrix_power mode module_load msort multiply_ mvlgamma mvlgamma_
        nanmedian nanquantile nbytes ne_ negative negative_ new_empty_strided nextafter nextafter_
        nonzero_static not_equal not_equal_ orgqr ormqr pin_memory polygamma polygamma_ positive put
        put_ qr qscheme rad2deg rad2deg_ real record_stream register_post_accumulate_grad_hook
        remainder_ renorm renorm_ resize_ resize_as_ resolve_conj resolve_neg retains_grad
        scatter_reduce scatter_reduce_ select_scatter set_ sgn sgn_ share_memory_ signbit sinc sinc_
        sinh_ slice_scatter slogdet smm sparse_dim sparse_mask sparse_resize_
        sparse_resize_and_clear_ sspaddmm stft storage storage_offset storage_type stride subtract_
        sum_to_size swapaxes_ swapdims_ tan_ to_dense to_mkldnn to_padded_tensor to_sparse
        to_sparse_bsc to_sparse_bsr to_sparse_coo to_sparse_csc to_sparse_csr triangular_solve
        true_divide_ trunc_ unique_consecutive untyped_storage values vdot vsplit xlogy xlogy_ xpu
    """,
    "autograd": """
        detect_anomaly enforce_grad_layout_policy forward_ad gradcheck gradgradcheck
        is_multithreading_enabled is_view_replay_enabled kineto_available profiler
        set_detect_anomaly set_multithreading_enabled
    """,
    "backends": """
        cuda mkl mkldnn openmp
    """,
    "cuda": """
        FloatTensor amp current_device get_device_name is_bf16_supported max_memory_allocated
        memory_allocated profiler random set_device sparse synchronize
    """,
    "linalg": """
        cholesky_ex cond diagonal eig eigvals householder_product inv_ex ldl_factor ldl_factor_ex
        ldl_solve lu lu_factor lu_factor_ex lu_solve matrix_exp solve_ex tensorinv tensorsolve
        vander vecdot
    """,
    "distributions": """
        AbsTransform AffineTransform Binomial CatTransform Cauchy Chi2 ComposeTransform
        ContinuousBernoulli CorrCholeskyTransform CumulativeDistributionTransform ExpTransform
        Exponential ExponentialFamily FisherSnedecor GeneralizedPareto Geometric Gumbel HalfCauchy
        HalfNormal Independent IndependentTransform InverseGamma Kumaraswamy LKJCholesky Laplace
        LogNormal LogisticNormal LowRankMultivariateNormal LowerCholeskyTransform MixtureSameFamily
        Multinomial NegativeBinomial OneHotCategorical OneHotCategoricalStraightThrough Pareto
        PositiveDefiniteTransform PowerTransform RelaxedBernoulli RelaxedOneHotCategorical
        ReshapeTransform SigmoidTransform SoftmaxTransform SoftplusTransform StackTransform
        StickBreakingTransform TanhTransform Transform TransformedDistribution VonMises Weibull
        Wishart biject_to identity_transform transform_to transforms
    """,
    "nn": """
        AdaptiveAvgPool3d AdaptiveLogSoftmaxWithLoss AdaptiveMaxPool3d AlphaDropout AvgPool3d
        BatchNorm3d Bilinear Buffer CELU CTCLoss ChannelShuffle CircularPad3d ConstantPad3d Conv3d
        ConvTranspose3d CosineEmbeddingLoss DataParallel Dropout3d EmbeddingBag FeatureAlphaDropout
        Fold FractionalMaxPool2d FractionalMaxPool3d GaussianNLLLoss Hardshrink Hardsigmoid
        Hardswish HingeEmbeddingLoss InstanceNorm3d LPPool1d LPPool2d LPPool3d LazyBatchNorm1d
        LazyBatchNorm2d LazyBatchNorm3d LazyConv1d LazyConv2d LazyConv3d LazyConvTranspose1d
        LazyConvTranspose2d LazyConvTranspose3d LazyInstanceNorm1d LazyInstanceNorm2d
        LazyInstanceNorm3d LazyLinear LinearCrossEntropyLoss LinearCrossEntropyOptions
        LocalResponseNorm MarginRankingLoss MaxPool3d MaxUnpool1d MaxUnpool2d MaxUnpool3d
        MultiLabelMarginLoss MultiLabelSoftMarginLoss MultiMarginLoss PairwiseDistance
        PoissonNLLLoss RNNBase RReLU ReflectionPad3d ReplicationPad3d SoftMarginLoss Softmax2d
        Softmin Softshrink Softsign SyncBatchNorm Tanhshrink Threshold TripletMarginLoss
        TripletMarginWithDistanceLoss Unfold UninitializedBuffer UninitializedParameter
        UpsamplingBilinear2d UpsamplingNearest2d ZeroPad3d attention parallel
    """,
    "nn.Module": """
        bfloat16 get_buffer get_extra_state register_backward_hook register_full_backward_hook
        register_full_backward_pre_hook register_load_state_dict_post_hook
        register_load_state_dict_pre_hook register_module register_state_dict_post_hook
        register_state_dict_pre_hook set_extra_state set_submodule share_memory to_empty
    """,
    "nn.functional": """
        adaptive_avg_pool3d adaptive_max_pool3d affine_grid alpha_dropout avg_pool3d bilinear celu
        celu_ channel_shuffle conv3d conv_tbc conv_transpose3d cosine_embedding_loss ctc_loss
        dropout3d elu_ embedding_bag feature_alpha_dropout fold fractional_max_pool2d
        fractional_max_pool3d gaussian_nll_loss grid_sample grouped_mm hardshrink hardsigmoid
        hardswish hardtanh_ hinge_embedding_loss instance_norm leaky_relu_ linear_cross_entropy
        local_response_norm lp_pool1d lp_pool2d lp_pool3d margin_ranking_loss max_pool3d
        max_unpool1d max_unpool2d max_unpool3d multi_margin_loss multilabel_margin_loss
        multilabel_soft_margin_loss pairwise_distance pdist poisson_nll_loss relu_ rrelu rrelu_
        scaled_grouped_mm scaled_mm selu_ soft_margin_loss softmin softshrink softsign tanhshrink
        threshold threshold_ triplet_margin_loss triplet_margin_with_distance_loss unfold upsample
        upsample_bilinear upsample_nearest
    """,
    "nn.init": """
        constant dirac dirac_ eye kaiming_normal kaiming_uniform normal orthogonal sparse sparse_
        uniform xavier_normal xavier_uniform
    """,
    "nn.utils": """
        clip_grad_norm clip_grads_with_norm_ convert_conv2d_weight_memory_format
        convert_conv3d_weight_memory_format fuse_conv_bn_eval fuse_conv_bn_weights
        fuse_linear_bn_eval fuse_linear_bn_weights get_total_norm parametrizations parametrize
        remove_spectral_norm remove_weight_norm skip_init spectral_norm weight_norm
    """,
    "optim": """
        ASGD Adafactor Adamax Muon NAdam RAdam Rprop SparseAdam swa_utils
        swap_in_optimizer_params_and_state
    """,
    "optim.lr_scheduler": """
        ChainedScheduler ConstantLR CosineAnnealingWarmRestarts CyclicLR MultiplicativeLR
        PolynomialLR SequentialLR
    """,
    "utils": """
        checkpoint dlpack tensorboard
    """,
    "utils.data": """
        ChainDataset DistributedSampler StackDataset default_convert distributed
    """,
    "nn.utils.rnn": """
        PackedSequence pack_padded_sequence pack_sequence pad_packed_sequence unpack_sequence
        unpad_sequence
    """,
}
