//! Products of dense matrices.

/// A matrix in a slice, with the steps between its rows and between its columns.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    steps: [isize; 2],
}

impl<'a> View<'a> {
    /// `values` lie row by row.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, shape: [values.len() / columns, columns], steps: [columns as isize, 1] }
    }

    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.steps.reverse();
        self
    }

    /// Sets `out` to `factor * self * other + kept * out`.
    #[allow(unsafe_code)]
    pub fn times(self, other: View, factor: f32, kept: f32, out: &mut [f32]) {
        let ([m, k], n) = (self.shape, other.shape[1]);
        assert!(k == other.shape[0] && out.len() == m * n);
        let (a, b, c) = (self.values.as_ptr(), other.values.as_ptr(), out.as_mut_ptr());
        let ([ra, ca], [rb, cb]) = (self.steps, other.steps);
        // SAFETY: a view lies within its slice, and the assertion shows that the shapes agree.
        unsafe {
            matrixmultiply::sgemm(m, k, n, factor, a, ra, ca, b, rb, cb, kept, c, n as isize, 1);
        }
    }
}

/// Brings a matrix's singular values near 1, by the Newton-Schulz steps of Muon (Jordan, 2024).
pub(super) fn orthogonalise(matrix: &mut Vec<f32>, columns: usize) {
    const POLYNOMIAL: [f32; 3] = [3.4445, -4.775, 2.0315];
    const STEPS: usize = 4;
    let rows = matrix.len() / columns;
    let side = rows.min(columns);
    let (mut gram, mut next) = (vec![0.0; side * side], matrix.clone());
    let mut factor = gram.clone();
    for step in 0..STEPS {
        let own = View::new(matrix, columns);
        let wide = if rows <= columns { own } else { own.transposed() };
        wide.times(wide.transposed(), 1.0, 0.0, &mut gram);
        let mut scale = 1.0;
        if step == 0 {
            // The Gram matrix's norm bounds the greatest singular value more tightly than its own.
            let norm = gram.iter().map(|&g| f64::from(g).powi(2)).sum::<f64>().sqrt() + 1e-30;
            scale = (1.0 / norm) as f32;
            gram.iter_mut().for_each(|g| *g *= scale);
        }
        factor.copy_from_slice(&gram);
        let square = View::new(&gram, side);
        square.times(square, POLYNOMIAL[2], POLYNOMIAL[1], &mut factor);
        factor.iter_mut().step_by(side + 1).for_each(|f| *f += POLYNOMIAL[0]);
        let factor = View::new(&factor, side);
        let (left, right) = if rows <= columns { (factor, own) } else { (own, factor) };
        left.times(right, scale.sqrt(), 0.0, &mut next);
        std::mem::swap(matrix, &mut next);
    }
}
