//! Ranks of a few values among many.

use tch::{Kind, Tensor};

use crate::{Error, kernels};

/// For each row, how many of `values` exceed each of `marks`. Each value is placed among the sorted
/// marks, which costs far less than sorting the values or passing over them for each mark.
pub fn count_above(values: &Tensor, marks: &Tensor) -> Result<Tensor, Error> {
    let (count, (sorted, order)) = (marks.size2()?.1, marks.f_sort(-1, false)?);
    if count == 0 {
        return Ok(order);
    }
    let up_to = tally(values, &sorted)?.f_cumsum(1, None)?.f_narrow(1, 0, count)?;
    let above = up_to.f_neg()?.f_add_scalar(values.size2()?.1)?;
    Ok(above.f_zeros_like()?.f_scatter_(1, &order, &above)?)
}

/// For each row, how many values exceed none of the marks, how many exceed one, and so on.
fn tally(values: &Tensor, sorted: &Tensor) -> Result<Tensor, Error> {
    if kernels::take([values, sorted]) {
        return kernels::tally(values, sorted);
    }
    let passed = values.f_searchsorted::<Tensor>(sorted, false, false, "left", None)?;
    let ((rows, count), options) = (sorted.size2()?, (Kind::Int64, values.device()));
    let ones = Tensor::f_ones([1], options)?.f_expand_as(&passed)?;
    Ok(Tensor::f_zeros([rows, count + 1], options)?.f_scatter_add_(1, &passed, &ones)?)
}
