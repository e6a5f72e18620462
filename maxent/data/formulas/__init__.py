"""Formulas, in formulaic's language.

formulaic expands the terms, and brings the stateful transforms, the contrasts and the rules of full
rank. The Python code in a term is run here, so that a row's value cannot depend on its batch.

| Module | Job |
|---|---|
| `syntax` | Text to a `Formula`, refusing operators that do not mean what they seem to |
| `expression` | One factor's code, and the columns that it reads |
| `formula` | The terms, and their `Layout` if they are plain columns |
| `vocabulary` | The functions that need no import |
| `inputs` | Columns as code is given them |
| `program` | The names that code uses, and what is known of it before it runs |
| `running` | Running code, with what it learned from the training rows |
| `transform` | A factor's values, and the checks that they belong to each row alone |
| `evaluator` | Fitted factors to a matrix |
| `ordering` | Comparisons in which text stands for a number or a time |
| `slopes` | A factor's derivative, where it has one |
"""
