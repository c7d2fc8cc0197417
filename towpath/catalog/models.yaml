# Models that genai-prices may not know yet. Prices are US dollars for a million tokens.
# A cache write costs 1.25 times input. A cache read is taken as a tenth of input and the window as 200,000
# tokens, the cautious values among earlier models. An operator overrides both: see docs/operating.md.
claude-sonnet-5-6: {price: {input: 2, output: 10}, context_window: 200000}
claude-opus-5-6: {price: {input: 4, output: 20}, context_window: 200000}
