// Answers a question about an order. `ctxopt search` tries the candidates of each `use one of`
// on the cases, and moves `selected` to the ones that do best.
import llm Model from "ollama://localhost:11434/qwen3.6"

main agent Orders {
    model Model
    role "a shop assistant"
    description "Answer the question about an order."

    main func(input {
        question: string
        status: string
        city: string
    }) {
        policy = "Parcels leave our warehouse within two working days. Returns are free for 30 days."

        use one of {
            shown: policy selected
            none: empty
        } as policy

        // A budget such as `max 200` counts characters, not tokens.
        use one of {
            status: input.status max 200 selected
            record: { status: input.status, city: input.city }
            none: empty
        } as order

        generate({ input: input.question, max_output: 2000 }) -> {
            city
        }
    }
}
