"""What programs ask of Mendflow and get back, the same through `Engine`, `Client` and HTTP."""
