"""Jobs, their plans and runs, and the engine that carries a plan out."""
