//! Maps the columns of a table to features.

use crate::error::{Result, ensure};

/// A broken line for a numeric column, or a row of features for each category.
pub struct Column {
    knots: Option<Vec<f64>>,
    values: Vec<f64>,
    pub width: usize,
}

impl Column {
    pub fn new(knots: Option<Vec<f64>>, values: Vec<f64>, width: usize) -> Result<Self> {
        let is_line = |knots: &Vec<f64>| width == 1 && knots.len() == values.len();
        let fits = !values.is_empty() && knots.as_ref().is_none_or(is_line);
        ensure(fits, "the features do not fit their knots")?;
        Ok(Self { knots, values, width })
    }

    pub fn write(&self, x: f64, out: &mut [f64]) -> Result<()> {
        let Some(knots) = &self.knots else {
            let row = self.values.chunks_exact(self.width).nth(x as usize);
            ensure(row.is_some(), "a category has no features")?;
            out.iter_mut().zip(row.unwrap_or_default()).for_each(|(out, &value)| *out = value);
            return Ok(());
        };
        let passed = knots.iter().filter(|&&knot| knot <= x).count();
        out[0] = self.values[passed.saturating_sub(1)];
        if (1..knots.len()).contains(&passed) {
            let (low, high) = (knots[passed - 1], knots[passed]);
            // Halves cannot overflow, but would lose the last digit of the least numbers.
            let unit = if (high - low).is_finite() { 1.0 } else { 0.5 };
            let way = (unit * x - unit * low) / (unit * high - unit * low);
            out[0] += way * (self.values[passed] - out[0]);
        }
        Ok(())
    }
}
