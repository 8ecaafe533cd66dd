"""Makes every choice that a proof needs, and hands the checker explicit steps. Nothing here is trusted."""
