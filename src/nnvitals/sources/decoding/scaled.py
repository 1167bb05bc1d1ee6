"""fp8 and int8 codes with a scale for the tensor, for each row, or for each group or block."""

from nnvitals.errors import InputError
from nnvitals.sources.decoding.formulas import block_of, decoded, dequantised, expect
from nnvitals.sources.decoding.parts import Parts
from nnvitals.sources.tensor import Tensor


def decode(codes: Tensor, parts: Parts) -> Tensor | None:
    # Despite its name, scale_inv multiplies: it is the inverse of the scale used in quantising.
    names = [f"{codes.name}_scale_inv", f"{codes.name}_scale"]
    if codes.leaf == "weight" and codes.dtype != "int8":
        names.append(codes.sibling("scale_weight"))  # as ComfyUI calls it
        if (own := parts.peek(codes.sibling("scale"))) and own.dtype == "float8_e8m0fnu":
            names.append(own.name)  # as DeepSeek does
    if not (scale := parts.take(*names)):
        return None
    if codes.leaf in ("kernel", "embeddings"):  # its scales divide, along the other axis
        raise InputError("quantised by Keras, which is not decoded")
    kind = "int8" if codes.dtype == "int8" else "fp8"
    expect(not parts.has(f"{codes.name}_g_idx") and not parts.has(f"{codes.name}_scale_2"), kind)
    block = block_of(
        codes, scale, parts.declared("weight_block_size", "block_structure", "group_size")
    )
    weights = dequantised(codes, scale, parts.take(f"{codes.name}_zero_point"), block)
    # Stacked experts may have one scale each.
    by_tensor, by_row = block[-2:] == codes.shape[-2:], block[-2:] == (1, codes.shape[-1])
    return decoded(weights, f"{kind} {'tensor' if by_tensor else 'row' if by_row else 'block'}")
