# Tables 1 and 2 of the paper: every method, with all the training rows.
title: All methods on all training rows
methods:
  [eszsl, ale, dap, clswgan, vaegan, tfvaegan, cegan, sdvae, dfcaflow, ddgan, zla, classnorm, zerodiff, zerodiff++, closed_form]
ratios: [1]
