"""CLs limits, significances, toys, the mass scan and the bump hunter."""
