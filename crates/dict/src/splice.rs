//! A dictionary's reconstruction in place of the model's own activations.

use std::cell::RefCell;
use std::rc::Rc;

use dissensus_model::{Edit, Model, Run, Site};
use serde::Serialize;
use tch::{Kind, Reduction, TchError, Tensor};

use crate::{Error, Example, SparseCoder};

/// The mean loss on the next token, in nats.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Losses {
    /// Of the model as it is.
    pub clean: f64,
    /// With the reconstruction in place of the dictionary's target.
    pub spliced: f64,
    /// With zeros there, for scale.
    pub zeroed: f64,
}

/// A run over one example, with the reconstruction put in at its positions. Add reads and further edits.
pub fn splice<'a>(
    model: &'a Model,
    dictionary: &'a dyn SparseCoder,
    example: &Example,
) -> Result<Run<'a>, Error> {
    let sites = dictionary.card().sites_in(model)?;
    let seen = Rc::new(RefCell::new(Tensor::new()));
    let kept = seen.clone();
    let remember = Edit::with(move |x, _| {
        *kept.borrow_mut() = x.shallow_clone();
        Ok(x)
    });
    let reconstruct = Edit::with(move |_, _| {
        let x = seen.borrow();
        dictionary
            .encode(&x)
            .and_then(|features| dictionary.decode(&features, &x))
            .map_err(|error| TchError::Convert(error.to_string()))
    });
    Ok(model
        .run(&[&example.ids])
        .edit(sites.input, at(remember, example))
        .edit(sites.output, at(reconstruct, example)))
}

fn at<'a>(edit: Edit<'a>, example: &Example) -> Edit<'a> {
    edit.at(example.positions.iter().map(|&position| position as i64))
}

impl Losses {
    /// Over the examples' positions that have a next token. `None` if none has.
    pub fn measure(
        model: &Model,
        dictionary: &dyn SparseCoder,
        examples: &[Example],
    ) -> Result<Option<Self>, Error> {
        let output = dictionary.card().sites_in(model)?.output;
        let (mut sums, mut count) = ([0.0; 3], 0);
        for example in examples {
            let scored = example
                .positions
                .iter()
                .filter_map(|&at| Some((at as i64, i64::from(*example.ids.get(at + 1)?))));
            let (positions, next): (Vec<i64>, Vec<i64>) = scored.unzip();
            if next.is_empty() {
                continue;
            }
            let (device, plain) = (model.placement().device, || model.run(&[&example.ids]));
            let (positions, next) = (
                Tensor::f_from_slice(&positions)?.f_to_device(device)?,
                Tensor::f_from_slice(&next)?.f_to_device(device)?,
            );
            let zeros = at(Edit::replace(&Tensor::from(0.0_f32)), example);
            for (sum, run) in sums.iter_mut().zip([
                plain(),
                splice(model, dictionary, example)?,
                plain().edit(output, zeros),
            ]) {
                let trace = run.read([Site::Logits]).forward()?;
                let logits =
                    trace.get(Site::Logits, 0)?.f_index_select(0, &positions)?.f_to_kind(Kind::Float)?;
                *sum += logits
                    .f_cross_entropy_loss::<Tensor>(&next, None, Reduction::Sum, -100, 0.0)?
                    .f_double_value(&[])?;
            }
            count += next.numel();
        }
        let [clean, spliced, zeroed] = sums.map(|sum| sum / count as f64);
        Ok((count > 0).then_some(Self { clean, spliced, zeroed }))
    }
}
