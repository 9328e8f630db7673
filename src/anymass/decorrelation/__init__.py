"""Fitting F(score | mass), the background's score distribution at each mass."""
