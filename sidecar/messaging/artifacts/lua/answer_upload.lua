-- Called with a receipt, so that a repeat of an upload gets the first answer.
-- Arguments: answer (nil only asks)
-- Result:    the answer that counts, if there is one
if not args.answer then tx.no_receipt() end
return args.answer
