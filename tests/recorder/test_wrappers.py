"""The Python that Inductor generates for a GPU, which no test here can make it write."""

from tb_steptime.recorder.adapters.torch.inductor import wrapper

SOURCE = """
triton_poi_fused_relu_0 = async_compile.triton('triton_poi_fused_relu_0', '''
@pointwise(triton_meta={'signature': {'in_out_ptr0': '*fp32', 'in_ptr0': '*fp32'}})
def triton_poi_fused_relu_0(in_out_ptr0, in_ptr0, xnumel):
    pass
''', device_str='cuda')

def call(args):
    primals_1, primals_2, primals_3 = args
    args.clear()
    with torch.cuda._DeviceGuard(0):
        torch.cuda.set_device(0)
        buf0 = empty_strided_cuda((8, 4), (4, 1), torch.float32)
        # Topologically Sorted Source Nodes: [linear], Original ATen: [aten.addmm]
        extern_kernels.mm(primals_3, reinterpret_tensor(primals_1, (4, 4), (1, 4), 0), out=buf0)
        buf1 = buf0; del buf0  # reuse
        # Topologically Sorted Source Nodes: [linear, relu], Original ATen: [aten.relu]
        stream0 = get_raw_stream(0)
        triton_poi_fused_relu_0.run(buf1, primals_2, 32, stream=stream0)
    return (buf1, None, primals_3, )
"""


def test_a_triton_kernel_has_its_names_and_reads_the_buffer_that_it_reuses():
    (product, kernel), inputs, outputs = wrapper.parse(SOURCE)
    assert (product.product, product.sources) == ("mm", ["linear"])
    assert (kernel.product, kernel.sources) == ("", ["linear", "relu"])
    assert SOURCE.split("\n")[kernel.line - 1].strip().startswith(kernel.name)
    assert {*product.writes, inputs[1]} <= set(kernel.reads)
    assert outputs == [*kernel.writes, None, inputs[2]]
