// Package launcher is the entry to mortise-launcher, which publishes what can
// be bought, turns each NodeClaim into a Node, and a deleted one into nothing.
//
// Under internal, each step has a package:
//
//   - launch buys one instance for each claim. It writes the CreateFleet call and its client token to a claim's
//     status before making it. After a crash or a lost reply, it looks for instances with that token, and otherwise
//     repeats the same call. If AWS has forgotten the token by then, the sweep ends the surplus. On-demand launches
//     follow the claim's order, and spot launches use price-capacity-optimized.
//   - pricing marks what EC2 refuses as unavailable for a while, so that the claim's other offerings are tried. The
//     catalog keeps each mark as a retryTime, so it survives a restart.
//   - claim opens a node. The node boots with our taint, which one patch swaps for its labels and a cordon. Only
//     daemon pods tolerate a cordon, so they get their room first under any scheduler.
//   - drain empties a deleted claim's node. Once EC2 confirms the termination, claim marks the node out of service,
//     so that its volumes detach at once, and deletes the Node and its pods. It leaves pods' finalizers to their
//     own controllers.
//   - interruption acts on EC2's warnings. Without a queue, tracker still finds a dead instance by listing.
//   - health shows EC2's failed status checks as conditions of nodes.
//   - sweep adopts or terminates instances that no claim owns, and deletes unused launch templates and instance
//     profiles. Deleting the NodeClaim CRD drains nothing: open nodes keep running, and are adopted once the CRD is
//     back.
package launcher
