"""ZeroDiff. Equation numbers follow Ye et al., "Exploring Data Efficiency in Zero-Shot Learning with Diffusion Models"."""
